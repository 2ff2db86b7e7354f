# Writes features.json, the values that tests/results/test_features.py compares with.
# Run from the repository's root: Rscript tests/reference/features.R
library(survival)
library(flexsurv)
invisible(Sys.setlocale("LC_COLLATE", "C"))
data(reliability)
data(bcdeter, package = "KMsurv")
data(channing, package = "boot")

# tests/results/test_features.py prepares the same frames.
as_text <- function(data) {
  data[] <- lapply(data, function(column) if (is.factor(column)) as.character(column) else column)
  data
}
frames <- lapply(FUN = as_text, list(
  veteran = transform(veteran, w = 1 + age %% 3),
  diabetic = diabetic,
  gbsg = transform(gbsg, years = rfstime / 365.25),
  heart = heart,
  tobin = transform(tobin, spent = pmax(durable, 0.5)),
  bcdeter = transform(bcdeter, lower = ifelse(lower == 0, NA, lower)),
  channing = transform(subset(channing, entry < exit), entry = entry / 12, exit = exit / 12),
  turbine = subset(with(turbine, data.frame(
    lower = c(hours * NA, hours), upper = c(hours, hours * NA), w = c(failed, inspected - failed)
  )), w > 0)
))
shown <- c(1, 2, 7, 12, 15)
empty <- setNames(list(), character())

by_survreg <- function(data, formula, options = empty, dist = "weibull") {
  frame <- frames[[data]]
  frame$.w <- if (is.null(options$weights)) rep(1, nrow(frame)) else frame[[options$weights]]
  arguments <- list(
    as.formula(formula), frame, weights = quote(.w), dist = dist, model = TRUE,
    control = survreg.control(maxiter = 200, rel.tolerance = 1e-13)
  )
  arguments$scale <- options$scale
  if (!is.null(options$cluster)) arguments$cluster <- as.name(options$cluster)
  if (isTRUE(options$robust) || !is.null(options$weight_kind)) arguments$robust <- TRUE
  fit <- do.call(survreg, arguments)
  result <- list(
    data = data, formula = formula, options = options, dist = dist, coef = I(unname(coef(fit))),
    scale = I(unname(fit$scale)), se = I(unname(sqrt(diag(fit$var)))), loglik = fit$loglik[2]
  )
  # survreg's scores and residuals are not to be relied on for two-sided intervals.
  if (attr(fit$y, "type") == "right" && !grepl("offset", formula)) {
    rows <- frame[shown, ]
    quantiles <- predict(fit, rows, type = "uquantile", p = c(0.1, 0.5), se.fit = TRUE)
    result$log_quantiles <- unname(quantiles$fit)
    if (is.null(options$scale)) result$log_quantiles_se <- unname(quantiles$se.fit)
    # Rounding in the matrix product would break ties between rows with equal covariates.
    tied <- modifyList(fit, list(linear.predictors = round(fit$linear.predictors, 10)))
    result$concordance <- unname(concordance(tied)$concordance)
    result$deviance <- unname(residuals(fit, "deviance")[shown])
    if (is.null(fit$naive.var)) result$dfbeta <- unname(residuals(fit, "dfbeta")[shown, ])
  }
  result
}

by_flexsurv <- function(data, formula, dist, scale = NULL, time) {
  anc <- if (!is.null(scale)) {
    setNames(list(as.formula(scale)), switch(dist, weibull = "shape", lognormal = "sdlog", "sigma"))
  }
  arguments <- list(
    as.formula(formula), data = frames[[data]], anc = anc,
    dist = switch(dist, loglogistic = "llogis", dist), control = list(reltol = 1e-15, maxit = 5000)
  )
  # From its own start, flexsurv stops 220 short of this maximum.
  if (data == "channing" && dist == "weibull") arguments$inits <- c(8, 85, 0)
  fit <- do.call(flexsurvreg, arguments)
  rows <- frames[[data]][shown, ]
  predicted <- function(...) sapply(summary(fit, rows, ci = FALSE, ...), function(one) one$est)
  list(
    data = data, formula = formula, dist = dist, time = time, loglik = fit$loglik, df = fit$npars,
    options = if (is.null(scale)) empty else list(scale = scale),
    survival = unname(predicted(t = time)), hazard = unname(predicted(t = time, type = "hazard")),
    median = unname(predicted(type = "median")), rmst = unname(predicted(t = time, type = "rmst"))
  )
}

interval <- "Surv(lower, upper, type='interval2') ~"
lung <- "Surv(time, status) ~ trt + karno + age"
cases <- list(
  list("bcdeter", paste(interval, "treat")),
  list("bcdeter", paste(interval, "treat + strata(treat)")),
  list("turbine", paste(interval, "1"), list(weights = "w")),
  list("tobin", "Surv(spent, durable > 0, type='left') ~ age + quant"),
  list("veteran", lung),
  list("veteran", paste(lung, "+ offset(log(diagtime) / 4)")),
  list("veteran", paste(lung, "+ strata(celltype)")),
  list("veteran", lung, list(scale = 0.7)),
  list("veteran", lung, list(weights = "w")),
  list("veteran", lung, list(weights = "w", weight_kind = "sampling")),
  list("veteran", lung, list(robust = TRUE)),
  list("diabetic", "Surv(time, status) ~ trt + laser + risk", list(cluster = "id"))
)
main <- c("weibull", "lognormal", "loglogistic")
survreg_fits <- do.call(c, lapply(main, function(dist) {
  lapply(cases, function(case) do.call(by_survreg, c(case, dist = dist)))
}))

breast <- "Surv(years, status) ~ hormon + log(nodes) + grade"
flexsurv_fits <- c(
  lapply(main, function(dist) by_flexsurv("channing", "Surv(entry, exit, cens) ~ sex", dist, time = 85)),
  lapply(c("weibull", "lognormal", "gengamma"), function(dist) by_flexsurv("gbsg", breast, dist, "~ grade", 3)),
  do.call(c, lapply(c("gamma", "gengamma"), function(dist) list(
    by_flexsurv("gbsg", breast, dist, time = 3),
    by_flexsurv("veteran", "Surv(time, status) ~ trt + log(karno)", dist, time = 100),
    by_flexsurv("heart", "Surv(start, stop, event) ~ surgery + year", dist, time = 200),
    by_flexsurv("bcdeter", paste(interval, "treat"), dist, time = 20)
  )))
)

lung_fit <- survreg(Surv(time, status) ~ celltype + karno + age, frames$veteran)
curve <- function(fit) list(time = fit$time[fit$n.event > 0], survival = fit$surv[fit$n.event > 0])
delayed <- concordance(Surv(start, stop, event) ~ year, heart)
others <- list(
  drop1 = drop1(lung_fit, test = "Chisq")$LRT[-1],
  concordance_with_entry = unname(delayed$concordance),
  kaplan_meier = curve(survfit(Surv(start, stop, event) ~ 1, heart, weights = 1 + id %% 3))
)

lines <- function(fits) {
  paste(sapply(fits, jsonlite::toJSON, auto_unbox = TRUE, digits = I(11)), collapse = ",\n")
}
writeLines(
  sprintf(
    '{"versions": "survival %s, flexsurv %s", "survreg": [\n%s\n], "flexsurv": [\n%s\n], "others":\n%s}',
    packageVersion("survival"), packageVersion("flexsurv"),
    lines(survreg_fits), lines(flexsurv_fits), lines(list(others))
  ),
  "tests/reference/features.json"
)
