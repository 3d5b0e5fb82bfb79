#include "model/cell_model.h"

#include <cstring>

#include "support/files.h"

namespace nvtest {
namespace {

using std::to_string;

std::vector<std::pair<uint64_t, uint64_t>> words_of(const block& block) {
  std::vector<std::pair<uint64_t, uint64_t>> words;
  const uint64_t count = block.filled / 8;
  const uint64_t stride = block.filled > LARGEST_FILLED ? count - 1 : 1;
  for (uint64_t i = 0; i < count; i += stride) words.emplace_back(i, word_of(block.seed, i));
  return words;
}

// Nothing is leaked, freed too early, misnamed or overwritten.
std::string judge_blocks(const Contents& contents, const world& data) {
  size_t blocks = 0;
  decltype(contents.names) names;
  for (int cell = 0; cell < CELLS; ++cell) {
    const block& block = data.cells[cell].block;
    if (block.address == 0) continue;
    ++blocks;
    const auto found = contents.blocks.find(block.address);
    if (found == contents.blocks.end() || found->second < block.size)
      return "the block of cell " + to_string(cell) + " is not allocated";
    if (contents.words_in(block.address, block.size) != words_of(block))
      return "the block of cell " + to_string(cell) + " holds other bytes";
    char name[100];
    snprintf(name, sizeof name, block_names[block.name], cell);
    if (block.name != 0) names[name] = {block.address, block.size};
  }
  if (blocks != contents.blocks.size())
    return to_string(contents.blocks.size()) + " blocks are allocated, not " + to_string(blocks);
  return names == contents.names ? "" : "the names are not those of the cells' blocks";
}

}  // namespace

CellModel::CellModel(const std::string& history_file) {
  read_file(history_file).copy(reinterpret_cast<char*>(history_.get()), sizeof(history));
}

// The threads' steps say where each one stopped. Nobody may have seen a later step, and the cell must hold
// exactly what the earlier ones wrote.
std::string CellModel::judge_cell(int index, const world& data, const std::vector<promise>& promised) const {
  cell expected = history_->found.cells[index];
  const visit_record* lost = nullptr;
  for (uint64_t i = 0; i < history_->cells[index].count; ++i) {
    const visit_record& visit = history_->cells[index].accesses[i];
    const bool kept = visit.step <= data.steps[visit.thread];
    if (lost != nullptr && (kept || visit.serial <= promised[visit.thread].serial)) {
      return "thread " + to_string(visit.thread) + (kept ? " has seen" : " was promised") + " step " +
             to_string(lost->step) + " of thread " + to_string(lost->thread) + ", which is lost";
    }
    if (visit.writes == 0) continue;
    if (!kept && lost == nullptr) lost = &visit;
    if (!kept) continue;
    for (uint64_t byte = 0; byte < visit.length; ++byte)
      expected.bytes[visit.offset + byte] = word_of(visit.seed, byte) >> 56;
    expected.block = visit.block;
  }
  const cell& actual = data.cells[index];
  const bool same = std::memcmp(expected.bytes, actual.bytes, CELL_BYTES) == 0 &&
                    std::memcmp(&expected.block, &actual.block, sizeof(block)) == 0;
  return same ? "" : "cell " + to_string(index) + " is not what the surviving steps made it";
}

std::string CellModel::judge(const Contents& contents, uint64_t trace_size, bool exited) const {
  if (contents.world == 0 && history_->created_at != 0 && history_->created_at <= trace_size)
    return "the world was promised, and is lost";
  world data{};
  if (contents.world != 0) contents.read(contents.world, &data, sizeof data);
  std::vector<promise> promised(THREADS);
  for (int thread = 0; thread < THREADS; ++thread) {
    promised[thread].step = history_->found.steps[thread];
    for (uint64_t i = 0; i < history_->threads[thread].count; ++i) {
      if (history_->threads[thread].promises[i].trace_size <= trace_size)
        promised[thread] = history_->threads[thread].promises[i];
    }
    if (exited) promised[thread].serial = UINT64_MAX;
    uint64_t last = history_->found.steps[thread];
    for (const auto& cell : history_->cells) {
      for (uint64_t i = 0; i < cell.count; ++i) {
        if (cell.accesses[i].thread == static_cast<uint64_t>(thread) && cell.accesses[i].writes != 0)
          last = std::max(last, cell.accesses[i].step);
      }
    }
    const uint64_t steps = data.steps[thread];
    if (steps < (exited ? last : promised[thread].step) || steps > last || data.intents[thread] > steps + 1) {
      return "thread " + to_string(thread) + " has " + to_string(steps) + " steps of " + to_string(last) +
             ", and was promised " + to_string(promised[thread].step);
    }
  }
  for (int cell = 0; cell < CELLS; ++cell) {
    if (std::string wrong = judge_cell(cell, data, promised); !wrong.empty()) return wrong;
  }
  return judge_blocks(contents, data);
}

}  // namespace nvtest
