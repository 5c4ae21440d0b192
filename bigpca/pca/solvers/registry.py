"""The solvers, by the names that `--solver` takes."""

from bigpca.pca.solvers.gram import GramSolver
from bigpca.pca.solvers.krylov import KrylovSolver
from bigpca.pca.solvers.scatter import ScatterSolver
from bigpca.pca.solvers.solver import AnySolver

SOLVERS: dict[str, AnySolver] = {
    solver.name: solver for solver in (ScatterSolver(), GramSolver(), KrylovSolver())
}
