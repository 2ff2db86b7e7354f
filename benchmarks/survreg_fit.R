# Times survreg.fit, on all cores, on the fits in a JSON file; prints seconds and log-likelihoods.
library(survival)
job <- jsonlite::fromJSON(commandArgs(trailingOnly = TRUE)[1])

inputs <- lapply(seq_len(nrow(job$masks)), function(i) {
  rows <- job$weights[i, ] > 0
  list(
    x = job$x[rows, job$masks[i, ], drop = FALSE],
    y = cbind(log(job$time[rows]), job$event[rows]),
    weights = as.double(job$weights[i, rows])
  )
})
control <- survreg.control()
fit <- function(input) {
  tryCatch(
    survreg.fit(
      input$x, input$y, input$weights, offset = NULL, init = NULL, controlvals = control,
      dist = survreg.distributions[[job$error]], scale = 0, nstrat = 1, strata = 0, parms = NULL
    )$loglik[2],
    warning = function(condition) NA, error = function(condition) NA
  )
}

invisible(lapply(head(inputs, 3), fit))
seconds <- system.time(loglik <- parallel::mclapply(inputs, fit, mc.cores = job$cores))[["elapsed"]]
cat(jsonlite::toJSON(list(seconds = seconds, loglik = unlist(loglik)), digits = NA, na = "null"))
