# Times survreg.fit on a file of columns: log time, event flag, then the design. Prints the seconds.
library(survival)
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
columns <- matrix(values, nrow = as.integer(arguments[2]))
x <- columns[, -(1:2)]
y <- columns[, 1:2]

seconds <- sapply(c("extreme", "gaussian", "logistic"), function(error) {
  system.time(survreg.fit(
    x, y, weights = NULL, offset = NULL, init = NULL, controlvals = survreg.control(),
    dist = survreg.distributions[[error]], scale = 0, nstrat = 1, strata = 0, parms = NULL
  ))[["elapsed"]]
})
cat(paste(round(seconds, 1), collapse = ", "))
