# Writes survreg.json, the values that tests/results/test_survreg.py compares with.
# Run from the repository's root: Rscript tests/reference/survreg.R
library(survival)
invisible(Sys.setlocale("LC_COLLATE", "C"))

# Each formula reads the same in R and in jaxaft.
formulas <- c(
  pbc = "Surv(time, status == 2) ~ age + sex + edema + log(bili) + albumin + alk.phos + C(stage)",
  cancer = "Surv(time, status == 2) ~ age + sex + ph.ecog + wt.loss",
  veteran = "Surv(time, status) ~ trt + celltype + karno + celltype:karno",
  ovarian = "Surv(futime, fustat) ~ age + I(age**2) + rx",
  kidney = "Surv(time, status) ~ age + sex + disease",
  rotterdam = "Surv(dtime, death) ~ year + age + size + grade + nodes + pgr + hormon",
  capacitor = "Surv(time, status) ~ temperature + voltage"
)
data(reliability)
C <- factor

fits <- list()
for (name in names(formulas)) {
  data <- get(name)
  # As text, a factor has its levels in the order that they take when read from a file.
  data[] <- lapply(data, function(column) if (is.factor(column)) as.character(column) else column)
  for (dist in c("weibull", "lognormal", "loglogistic", "exponential")) {
    fit <- survreg(
      as.formula(formulas[[name]]), data, dist = dist,
      control = survreg.control(maxiter = 200, rel.tolerance = 1e-13)
    )
    fits[[length(fits) + 1]] <- jsonlite::toJSON(auto_unbox = TRUE, digits = I(12), list(
      data = name, formula = formulas[[name]], dist = dist, n = nrow(fit$y),
      coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))),
      last_covariances = unname(vcov(fit)[nrow(vcov(fit)), ]),
      scale = fit$scale, loglik = fit$loglik[2], aic = AIC(fit), bic = BIC(fit)
    ))
  }
}
writeLines(
  c(
    sprintf('{"survival": "%s", "fits": [', packageVersion("survival")),
    paste(fits, collapse = ",\n"), "]}"
  ),
  "tests/reference/survreg.json"
)
