"""The accuracy of conditional imputation, beside R's mice and miceforest."""
