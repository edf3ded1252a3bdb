#pragma once

#include "kernels/cpu/simd/storage.h"

namespace kjudge {

// Writes a tile's rows, each contiguous, `pitch` elements apart.
using CopyTile = void (*)(const Tile& tile, void* to, int64_t pitch);

// `to` is `from` itself, a half type's f32, or f32's f64.
CopyTile TileMath(DType from, DType to);

// Writes a tile as rows `top` on of GemmMath's panels, which are `height` rows high. The last
// panel is padded with zeros.
using PackPanels = void (*)(const Tile& tile, void* panels, int64_t top, int64_t height);

// `to` is a compute type.
PackPanels PanelMath(DType from, DType to);

// Copies with stores that bypass the cache. FinishStreaming must follow the last on each thread.
using StreamBytes = void (*)(const void* from, void* to, int64_t bytes);
StreamBytes StreamMath();
void FinishStreaming();

}  // namespace kjudge
