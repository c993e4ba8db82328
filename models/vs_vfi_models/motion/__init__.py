"""Block motion estimation, which every model except RIFE starts from, and motion compensation."""
