# Reads a file of columns, then prints the warm time of each expression on its standard input.
suppressMessages(library(survival))
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
d <- as.data.frame(matrix(values, ncol = length(arguments) - 2))
names(d) <- arguments[-(1:2)]
d$sex <- factor(d$sex)
delayedAssign("fit", eval(bquote(survreg(.(as.formula(arguments[2])), d))))
delayedAssign("small", survreg(Surv(time, event) ~ age, d))

once <- function(expression) {
  start <- Sys.time()
  suppressWarnings(eval(expression, globalenv()))
  as.numeric(Sys.time() - start, units = "secs")
}
warm <- function(expression) {
  for (name in intersect(all.vars(expression), c("fit", "small"))) get(name)
  seconds <- once(expression)
  if (seconds < 2) seconds <- once(expression)
  while (sum(seconds) < 0.15) seconds <- c(seconds, once(expression))
  median(seconds)
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  cat(tryCatch(warm(str2lang(line)), error = function(condition) "NaN"), "\n")
  flush(stdout())
}
