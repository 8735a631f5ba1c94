#include "plan/geometry/pool_tiling.h"

namespace poolsmith {
namespace {

constexpr int64_t kRowBytes = 8 << 10;     // Long enough for the hardware prefetcher to get going.
constexpr int64_t kStripBytes = 6 << 10;   // A strip and its ladder share L1 with the streams.
constexpr int64_t kBandBytes = 192 << 10;  // A band and its input share L2.
constexpr int64_t kSmallPlaneBytes = 20 << 10;
constexpr int64_t kMaxBandRows = 1024;

}  // namespace

bool PoolTiling::takes_spans(const PoolGeometry& g) {
  const Axis& width = g.width;
  const bool is_mostly_padding = width.extent() > 2 * width.in + 64;
  const bool shares_little = width.kernel > 5 && width.kernel <= 2 * width.stride && g.inner > 1;
  return width.adaptive || width.stride > kMaxSlidingStride || is_mostly_padding || shares_little;
}

PoolTiling::PoolTiling(const PoolGeometry& geometry, int64_t element_size, int64_t lanes_,
                       bool staged)
    : g(geometry), lanes(lanes_) {
  const Axis &width = g.width, &height = g.height;
  by_spans = takes_spans(g);
  by_pivots = height.dilation == 1 && height.kernel > 5 * height.stride;
  const int64_t extent = by_spans ? std::min(width.extent(), width.in) : width.extent();
  const int64_t tall = std::clamp<int64_t>(height.in, 1, height.extent());

  // A tile reads its neighbours' edges again, so it is several windows wide.
  const int64_t row_bytes = std::clamp<int64_t>(kBandBytes / tall, 256, kRowBytes);
  const int64_t overlap = std::max<int64_t>(0, extent - width.stride);
  const int64_t pixels = std::max(row_bytes / element_size / g.inner, 6 * overlap);
  tile_columns = even_piece(width.out, std::max<int64_t>(1, pixels / width.stride));
  if (tile_columns > 4 * lanes) tile_columns = std::min(round_up(tile_columns, lanes), width.out);
  tiles = ceil_div(width.out, tile_columns);
  const int64_t covered = (tile_columns - 1) * width.stride + width.extent();
  max_pitch =
      round_up((by_spans ? std::min(covered, width.in) : covered) * g.inner + overrun() + 1, lanes);

  const int64_t pitch_bytes = std::max(max_pitch, tile_columns * g.inner) * element_size;
  strip_rows =
      std::clamp<int64_t>(kStripBytes / pitch_bytes, 1, std::min(height.out, kMaxBandRows));
  // Rows that neighbouring bands share are read by both, which matters once reading does work.
  const int64_t shared = ceil_div(tall, height.stride);
  const int64_t wanted = by_pivots ? shared : staged ? 8 * (shared - 1) : 1;
  const int64_t room =
      std::clamp<int64_t>(kBandBytes / pitch_bytes, std::min<int64_t>(shared, 64), kMaxBandRows);
  band_rows = std::min(std::max(strip_rows, std::min(wanted, room)), height.out);
  // With one band for a plane, its spans and divisors serve every plane.
  if (!height.is_untouched() && height.out <= kSmallPlaneBytes / pitch_bytes)
    band_rows = height.out;
  bands = ceil_div(height.out, band_rows);
  band_input_rows = std::min((band_rows - 1) * height.stride + height.extent(), height.in);
}

ColumnTile PoolTiling::tile(int64_t index) const {
  const Axis& width = g.width;
  ColumnTile tile;
  tile.first = index * tile_columns;
  tile.count = std::min(tile_columns, width.out - tile.first);
  const auto [begin, end] = width.reach(tile.first, tile.first + tile.count);
  tile.first_input = std::clamp<int64_t>(begin, 0, width.in);
  tile.data = (std::clamp<int64_t>(end, 0, width.in) - tile.first_input) * g.inner;
  if (!by_spans) {
    tile.lead = std::clamp<int64_t>(-begin, 0, end - begin) * g.inner;
    tile.trail = (end - begin) * g.inner - tile.lead - tile.data + overrun();
  }
  tile.pitch = round_up(tile.data + std::max(tile.lead, tile.trail), lanes);
  return tile;
}

}  // namespace poolsmith
