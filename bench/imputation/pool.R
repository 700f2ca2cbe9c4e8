# Usage: Rscript pool.R INPUT
#
# Reads the long form in INPUT, and prints mice's pooled slope of `target` on `a`, with its standard
# error and degrees of freedom.
imputations <- mice::as.mids(read.csv(commandArgs(trailingOnly = TRUE)[1]))
slope <- summary(mice::pool(with(imputations, lm(target ~ a))))[2, ]
cat(sprintf("%.12g", c(slope$estimate, slope$std.error, slope$df)))
