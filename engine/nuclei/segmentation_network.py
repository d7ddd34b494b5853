"""NumPy inference for the segmentation U-Net. `outliner/model.py` defines the same layers in PyTorch, for training."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise, product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import ThreadpoolController

from needlepoint import resources
from needlepoint.array_types import FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext, ProgressEvent

NUCLEUS_CHANNEL, STEP_CHANNELS, CLICKED_CHANNEL = 0, slice(1, 3), 3  # Channel indices in the output maps.
_LEVEL_COUNT = 5
_SIZE_MULTIPLE = 32  # The input is padded so that each side is a multiple of this.
_MAX_TILE_PIXELS = 1344  # Maximum side of a tile, without its halo.
_HALO_PIXELS = 64
_MAX_STRIP_ELEMENTS = 300_000  # Sliding-window elements per matrix product, chosen to fit the CPU cache.
_THREAD_COUNT = min(4, os.cpu_count() or 1)

NetworkWeights = Mapping[str, FloatArray]


@cache
def load_bundled_weights() -> NetworkWeights:
    """Return each layer's kernel (height, width, in_channels, out_channels) and bias (out_channels,), as float32."""
    with np.load(resources.FOLDER / "outliner" / "weights.npz") as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


def run_network(
    pixels: IntArray,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    click: tuple[int, int] | None = None,
    weights: NetworkWeights | None = None,
) -> FloatArray:
    """Return the network's output maps, with shape (ceil(height / 2), ceil(width / 2), 4).

    `pixels` is a colour-normalised RGB array (height, width, 3) at the working scale. `click` is a (row, column) of the
    output maps. `weights` defaults to the bundled weights.

    The output channels are the probability of any nucleus, the (y, x) step towards its centre, and the probability of
    the clicked nucleus.
    """
    height, width = pixels.shape[:2]
    padded = np.pad(pixels, ((0, -height % _SIZE_MULTIPLE), (0, -width % _SIZE_MULTIPLE), (0, 0)), "reflect")
    maps = np.empty((len(padded) // 2, padded.shape[1] // 2, 4), np.float32)
    click_mask = np.zeros(maps.shape[:2], bool)
    if click:
        click_mask[max(click[0] - 1, 0) : click[0] + 2, max(click[1] - 1, 0) : click[1] + 2] = True
    tiles = list(product(_split_into_tiles(len(padded)), _split_into_tiles(padded.shape[1])))
    with _open_thread_pool() as pool:
        network = _NumpyUNet(weights or load_bundled_weights(), pool, job_context.raise_if_cancelled)
        for tile_index, ((top, bottom), (left, right)) in enumerate(tiles):
            job_context.emit_event(ProgressEvent(tile_index / len(tiles), "Outlining nuclei"))
            y = max(top - _HALO_PIXELS, 0)
            x = max(left - _HALO_PIXELS, 0)
            tile = network.forward(
                padded[y : bottom + _HALO_PIXELS, x : right + _HALO_PIXELS], click_mask[y // 2 :, x // 2 :]
            )
            tile_interior = tile[(top - y) // 2 : (bottom - y) // 2, (left - x) // 2 : (right - x) // 2]
            maps[top // 2 : bottom // 2, left // 2 : right // 2] = tile_interior
    for channel in (NUCLEUS_CHANNEL, CLICKED_CHANNEL):
        maps[..., channel] = 0.5 + 0.5 * np.tanh(0.5 * maps[..., channel])  # The sigmoid, without overflow.
    return maps[: (height + 1) // 2, : (width + 1) // 2]


def _split_into_tiles(length: int) -> list[tuple[int, int]]:
    """Divide `length` pixels into nearly equal (start, stop) ranges, with bounds at multiples of _SIZE_MULTIPLE."""
    tile_count = -(-length // _MAX_TILE_PIXELS)
    return list(
        pairwise(_SIZE_MULTIPLE * (length // _SIZE_MULTIPLE * index // tile_count) for index in range(tile_count + 1))
    )


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _open_thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Yield a thread pool, with BLAS limited to one thread.

    The pool also parallelises the copying of sliding windows, which BLAS threading would leave on one core.
    """
    with _get_threadpool_controller().limit(limits=1, user_api="blas"), ThreadPoolExecutor(_THREAD_COUNT) as pool:
        yield pool


def _allocate_padded_image(height: int, width: int, channels: int) -> FloatArray:
    """Return an uninitialised array (height + 2, width + 2, channels) with a zero border for the next convolution."""
    image = np.empty((height + 2, width + 2, channels), np.float32)
    image[0] = image[-1] = image[:, 0] = image[:, -1] = 0
    return image


class _NumpyUNet:
    """The U-Net's forward pass. Images between layers have shape (height + 2, width + 2, channels), zero-padded."""

    def __init__(
        self, weights: NetworkWeights, pool: ThreadPoolExecutor, raise_if_cancelled: Callable[[], None]
    ) -> None:
        self._weights = weights
        self._pool = pool
        self._raise_if_cancelled = raise_if_cancelled

    def forward(self, pixels: IntArray, click_mask: FloatArray) -> FloatArray:
        """Return the maps (height / 2, width / 2, 4) of one tile (height, width, 3), before the sigmoid."""
        height = len(pixels) // 2
        width = pixels.shape[1] // 2
        x = _allocate_padded_image(height, width, 13)
        unshuffled = pixels.reshape(height, 2, width, 2, 3).transpose(0, 2, 4, 1, 3).reshape(height, width, 12)
        x[1:-1, 1:-1, :12] = 2 - unshuffled * np.float32(4 / 255)
        x[1:-1, 1:-1, 12] = 4 * click_mask[:height, :width]
        skips = [self._convolve("first0", self._convolve("stem", x))]
        for level in range(1, _LEVEL_COUNT):
            x = self._convolve(f"down{level}", skips[-1], stride=2)
            skips.append(self._convolve(f"second{level}", self._convolve(f"first{level}", x), residual=x))
        x = skips.pop()
        for level in range(_LEVEL_COUNT - 1, 0, -1):
            x = self._upsample_and_add(f"up{level}", x, skips.pop())
            x = self._convolve(f"join{level - 1}", x, residual=x)
        return self._convolve("head", x, apply_relu=False)[1:-1, 1:-1]

    def _run_in_strips(self, process_strip: Callable[[slice], None], height: int, row_size: int) -> None:
        """Call `process_strip` in parallel on slices that cover `height` rows, each of `row_size` elements."""
        self._raise_if_cancelled()
        rows_per_strip = max(1, _MAX_STRIP_ELEMENTS // row_size)
        starts = iter(range(0, height, rows_per_strip))

        def process_strips(_: int) -> None:
            for start in starts:
                process_strip(slice(start, min(start + rows_per_strip, height)))

        list(self._pool.map(process_strips, range(_THREAD_COUNT)))

    def _convolve(
        self, name: str, image: FloatArray, stride: int = 1, residual: FloatArray | None = None, apply_relu: bool = True
    ) -> FloatArray:
        """Apply the 3 x 3 convolution `name` to the padded `image`, add `residual`, and optionally apply ReLU."""
        kernel = self._weights[f"{name}.kernel"]
        bias = self._weights[f"{name}.bias"]
        windows = sliding_window_view(image, (3, 3), axis=(0, 1))[::stride, ::stride].transpose(0, 1, 3, 4, 2)
        height, width = windows.shape[:2]
        matrix = kernel.reshape(-1, len(bias))
        row_bias = np.tile(bias, (width, 1))
        result = _allocate_padded_image(height, width, len(bias))

        def convolve_strip(rows: slice) -> None:
            sums = (windows[rows].reshape(-1, len(matrix)) @ matrix).reshape(-1, width, len(bias))
            sums += row_bias
            if residual is not None:
                sums += residual[1:-1, 1:-1][rows]
            np.maximum(sums, 0 if apply_relu else -np.inf, out=result[1:-1, 1:-1][rows])

        self._run_in_strips(convolve_strip, height, width * min(len(matrix), 216))
        return result

    def _upsample_and_add(self, name: str, image: FloatArray, skip: FloatArray) -> FloatArray:
        """Apply the 1 x 1 convolution `name` to `image`, upsample by 2, add it to `skip` in place, and apply ReLU."""
        kernel = self._weights[f"{name}.kernel"][0, 0]
        bias = self._weights[f"{name}.bias"]
        image_interior = image[1:-1, 1:-1]
        skip_interior = skip[1:-1, 1:-1]

        def upsample_strip(rows: slice) -> None:
            widened = (image_interior[rows] @ kernel + bias).repeat(2, axis=1)
            for alternate_rows in (skip_interior[::2][rows], skip_interior[1::2][rows]):
                alternate_rows += widened
                np.maximum(alternate_rows, 0, out=alternate_rows)

        self._run_in_strips(upsample_strip, len(image_interior), image_interior[0].size)
        return skip
