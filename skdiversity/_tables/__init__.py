"""Users' tables of predictions: their names, their ids and common mistakes."""
