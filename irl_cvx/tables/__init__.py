"""Reading and writing tables: CSV files, workbooks and DataFrames."""

from irl_cvx.tables.experts import read_expert
from irl_cvx.tables.features import read_features
from irl_cvx.tables.preferences import read_preferences
from irl_cvx.tables.transitions import read_mdp
from irl_cvx.tables.writing import write_table

__all__ = ["read_expert", "read_features", "read_mdp", "read_preferences", "write_table"]
