# Fits every subset of a CSV file's terms, in the data and in 1,000 resamples, on so many cores.
library(survival)
arguments <- commandArgs(trailingOnly = TRUE)
data <- transform(read.csv(arguments[1]), event = event == "True")
terms <- setdiff(names(data), c("time", "event"))
subsets <- expand.grid(rep(list(c(FALSE, TRUE)), length(terms)))
formulas <- apply(subsets, 1, function(kept) reformulate(c("1", terms[kept]), "Surv(time, event)"))

losses <- function(replicate) {
  rows <- if (replicate == 0) data else data[sample(nrow(data), replace = TRUE), ]
  sapply(formulas, function(formula) {
    tryCatch(-2 * suppressWarnings(survreg(formula, rows))$loglik[2], error = function(condition) NA)
  })
}
set.seed(0)
table <- simplify2array(parallel::mclapply(0:1000, losses, mc.cores = as.integer(arguments[2])))
stopifnot(is.numeric(table), mean(is.finite(table)) > 0.9)
