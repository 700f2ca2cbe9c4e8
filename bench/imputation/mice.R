# Usage: Rscript mice.R INPUT OUTPUT METHOD IMPUTATION_COUNT
#
# INPUT is a CSV file with a column `trial`, and a column `target` that has empty cells. Each trial
# is imputed separately. OUTPUT gets one line for each empty cell, with a value for each imputation.
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
impute_trial <- function(rows) {
  # With one incomplete column, further iterations would repeat the first.
  result <- mice::mice(rows[names(rows) != "trial"], m = as.integer(arguments[4]),
                       method = arguments[3], maxit = 1, printFlag = FALSE, seed = rows$trial[1])
  result$imp$target
}
draws <- do.call(rbind, lapply(split(table, table$trial), impute_trial))
write.table(draws, arguments[2], sep = ",", row.names = FALSE, col.names = FALSE)
