"""From dense rows to sparse vectors. It needs no run and no model: any `DenseMatrix` will do."""
