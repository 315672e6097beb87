"""Whether a job repays starting CUDA in this process, and compiling its kernels."""

from dataclasses import dataclass

from gpuforest_kernels import cache

# Estimates, in seconds. The first is for importing CuPy and numba-cuda, opening a context and loading the kernels.
STARTING, COMPILING = 2.0, 20.0


@dataclass
class StartUp:
    is_done: bool = False
    forgone: float = 0.0  # the seconds that a running GPU would have saved so far

    def is_worth_it(self, saving: float) -> bool:
        """Given what a running GPU would save on this job. Many small jobs repay it as a large one does."""
        if saving <= 0 or self.is_done:
            return saving > 0
        self.forgone += saving
        return self.forgone > STARTING and (self.forgone > STARTING + COMPILING or any(cache.folder().glob("cuda-*")))


start_up = StartUp()
