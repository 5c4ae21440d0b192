"""Cell Ranger's count matrices, as scanpy reads them: cells as rows, and genes by their symbols."""
