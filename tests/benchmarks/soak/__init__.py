"""A whole installation under steady churn, to see whether any process grows."""
