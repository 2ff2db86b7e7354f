# Reads data sets from a JSON file. Prints the log-likelihood that survreg reaches for each model.
library(survival)
cases <- jsonlite::read_json(commandArgs(trailingOnly = TRUE)[1], simplifyVector = TRUE,
                             simplifyDataFrame = FALSE, simplifyMatrix = FALSE)

# After a failure, survreg can report a value that its own estimate does not have.
recomputed <- function(fit, data) {
  law <- survreg.distributions[[survreg.distributions[[fit$dist]]$dist]]
  at <- function(time) law$density((log(time) - fit$linear.predictors) / fit$scale)
  lower <- at(ifelse(is.na(data$lower), data$upper, data$lower))
  upper <- at(ifelse(is.na(data$upper), data$lower, data$upper))
  between <- ifelse(lower[, 1] > 0.5, lower[, 2] - upper[, 2], upper[, 1] - lower[, 1])
  between <- ifelse(data$lower == data$upper, lower[, 3] / (fit$scale * data$lower), between)
  sum(log(ifelse(is.na(data$lower), upper[, 1], ifelse(is.na(data$upper), lower[, 2], between))))
}

reached <- function(case) {
  data <- as.data.frame(case$data)
  data$lower[data$lower == 0] <- NA
  data$upper[data$upper < 0] <- NA
  lapply(case$models, function(terms) {
    formula <- as.formula(paste("Surv(lower, upper, type = 'interval2') ~", terms))
    tryCatch({
      fit <- suppressWarnings(survreg(formula, data, dist = case$dist, maxiter = 200))
      if (abs(recomputed(fit, data) - fit$loglik[2]) < 0.01) fit$loglik[2] else NA
    }, error = function(condition) NA)
  })
}
# survreg corrupts its memory on a few of these. A block that crashes is halved and run again.
safely <- function(block) {
  job <- parallel::mcparallel(lapply(block, reached))
  result <- suppressWarnings(parallel::mccollect(job))[[1]]
  if (is.list(result)) return(result)
  if (length(block) == 1) return(list(NULL))
  half <- seq_len(length(block) / 2)
  c(safely(block[half]), safely(block[-half]))
}
blocks <- split(cases, (seq_along(cases) - 1) %/% 200)
results <- do.call(c, unname(parallel::mclapply(blocks, safely, mc.cores = parallel::detectCores())))
cat(jsonlite::toJSON(results, digits = I(17), na = "null", null = "null", auto_unbox = TRUE))
