"""The cost of tasks whose edges follow from their data. See docs/performance-tasks.md."""

from functools import partial

from support.figures import BEST_PEER, Figures
from support.runner import Runner
from support.table import Row

SHAPES = {"stencil": "stencil slices=32", "wavefront": "wavefront slices=10000"}
SPEEDUPS = {"starpu": 4, "openmp": 1.5}
# For each tile size, the matrix's.
MATRICES = {128: 1536, 64: 1024, 16: 768, 8: 512}


def against(runner: Runner, case: str, peer: str) -> Figures:
    figures = runner.measure(case, "ns")
    return {**figures, BEST_PEER: figures[peer]} if peer in figures else figures


def rows(runner: Runner) -> list[Row]:
    def growth(shape: str) -> Row:
        many, few = (f"{shape} tasks=400000 slices={slices}" for slices in (100_000, 1000))
        return Row(
            f"100x_slices_{shape}", "cost ratio", partial(runner.ratio, many, few, "ns"), limit=1.2
        )

    def cholesky(tile: int) -> Row:
        case = f"cholesky size={MATRICES[tile]} tile={tile}"
        # Where the kernels take all the time, runs differ by about 3%.
        target = 1 / 1.03 if tile >= 64 else 1.2
        return Row(f"cholesky_{tile}", "ms", partial(runner.measure, case, "ms"), target)

    def blas_cholesky(tile: int) -> Row:
        case = f"blas_cholesky size=2048 tile={tile}"
        target = 1.2 if tile == 16 else 1
        return Row(f"blas_cholesky_{tile}", "ms", partial(runner.measure, case, "ms"), target)

    tiles_over_slices = partial(runner.ratio, "tiles cells=tiles", "tiles cells=slices", "ns")
    on_devices = "cholesky size=1024 tile=64 devices=3"
    return [
        *(
            Row(f"{shape}_{peer}", "ns/task", partial(against, runner, case, peer), speedup)
            for shape, case in SHAPES.items()
            for peer, speedup in SPEEDUPS.items()
        ),
        *(growth(shape) for shape in SHAPES),
        *(cholesky(tile) for tile in MATRICES),
        Row("tiles_over_slices", "cost ratio", tiles_over_slices, limit=1.25),
        *(blas_cholesky(tile) for tile in (16, 32, 64, 128, 256)),
        Row("histogram", "ns/task", partial(against, runner, "histogram", "starpu"), 3),
        Row("devices_cholesky_64", "ms", partial(runner.measure, on_devices, "ms", "tutti")),
        Row(
            "devices_stencil",
            "ns/task",
            partial(runner.measure, "stencil slices=32 tasks=20000 devices=3", "ns", "tutti"),
        ),
    ]
