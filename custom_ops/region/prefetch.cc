// Spreads the fetching of tensors over the steps that compute.
//
// A step that reads or writes a tensor waits for memory, and the steps between leave memory idle.
// So each map also prefetches one tensor's part of the next block, or else of the next tile.
#include <algorithm>
#include <set>

#include "region/tiling.h"

namespace poolsmith::region {
namespace {

bool has_same_tiles(const Pass& a, const Pass& b) {
  return std::equal(
      a.tiles.begin(), a.tiles.end(), b.tiles.begin(), b.tiles.end(),
      [](const Counter& x, const Counter& y) { return x.loop == y.loop && x.piece == y.piece; });
}

// Adds the float32 tensors that fill the pass's tiles, as they are one turn of `counter` later.
void add_next_tiles(const Pass& pass, int counter, std::vector<Stream>& found) {
  for (Stream stream : pass.streams) {
    const bool fills = stream.column_stride == 1 && (stream.row_stride || pass.rows().piece == 1);
    const auto is_same = [&](const Stream& other) { return other.tensor == stream.tensor; };
    if (stream.memory != Memory::kTensor || stream.type != DType::kFloat || !fills ||
        std::any_of(found.begin(), found.end(), is_same)) {
      continue;
    }
    for (const Stream::Term& term : stream.terms) {
      if (term.counter != counter) continue;
      stream.offset += pass.runs_backward ? -term.bytes : term.bytes;
      found.push_back(stream);
    }
  }
}

// The longest steps get theirs first. A tensor that follows fewer loops, such as a mask, is read
// again and again, and so needs it least.
void hand_out(std::vector<Stream> streams, const std::vector<Pass*>& passes) {
  std::stable_sort(streams.begin(), streams.end(), [](const Stream& a, const Stream& b) {
    return a.terms.size() > b.terms.size();
  });
  for (const bool is_cheap : {false, true}) {
    for (Pass* pass : passes) {
      for (Step& step : pass->steps) {
        if (streams.empty()) return;
        if (step.kind != Step::kMap || kMaps[step.primitive].is_cheap != is_cheap) continue;
        step.ahead = pass->streams.size();
        pass->streams.push_back(std::move(streams.front()));
        streams.erase(streams.begin());
      }
    }
  }
}

void let_maps_prefetch(Stage& stage) {
  const auto is_smaller = [](const Pass& a, const Pass& b) { return a.elements < b.elements; };
  const Pass& largest = *std::max_element(stage.passes.begin(), stage.passes.end(), is_smaller);
  const int blocks = stage.blocks.size();
  if (blocks && largest.elements <= kSmallBlock) {
    std::vector<Stream> streams;
    std::vector<Pass*> passes;
    for (Pass& pass : stage.passes) {
      if (!has_same_tiles(pass, largest)) continue;
      add_next_tiles(pass, blocks - 1, streams);
      passes.push_back(&pass);
    }
    return hand_out(std::move(streams), passes);
  }
  for (Pass& pass : stage.passes) {
    int counter = pass.tiles.size() - 1;
    while (counter && pass.tiles[counter].count == 1) --counter;
    std::vector<Stream> streams;
    add_next_tiles(pass, blocks + counter, streams);
    hand_out(std::move(streams), {&pass});
  }
}

// A fold down the rows of a tensor reads more streams than the hardware follows. Where no map
// fetches them, as under an ArgMax alone, it fetches its own next columns.
void let_folds_prefetch(Stage& stage) {
  std::set<int> fetched;
  for (const Pass& pass : stage.passes) {
    for (const Step& step : pass.steps) {
      if (step.ahead != step.result) fetched.insert(pass.streams[step.ahead].tensor);
    }
  }
  for (Pass& pass : stage.passes) {
    for (Step& step : pass.steps) {
      const Stream& x = pass.streams[step.operands[0]];
      if (step.kind != Step::kFold || x.memory != Memory::kTensor || fetched.count(x.tensor))
        continue;
      step.columns_ahead = pass.runs_backward ? -pass.columns().piece : pass.columns().piece;
    }
  }
}

}  // namespace

void add_prefetches(Stage& stage) {
  let_maps_prefetch(stage);
  let_folds_prefetch(stage);
}

}  // namespace poolsmith::region
