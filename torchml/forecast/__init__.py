"""Forecasting with recurrent maps of local linear models."""
