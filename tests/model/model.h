// A model states the library's promises over the history of one run of a program. It knows nothing of logs or
// pages.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace nvtest {

// What a store holds. Each program has one object called "world", which is not among the blocks and names.
struct Contents {
  uint64_t world = 0;                                          // Its address, if it is there.
  std::map<uint64_t, uint64_t> blocks;                         // Capacities by address.
  std::map<std::string, std::pair<uint64_t, uint64_t>> names;  // Addresses and sizes.
  std::function<void(uint64_t address, void* to, size_t size)> read;
  // The words of a range that are not zero, with their indices.
  std::function<std::vector<std::pair<uint64_t, uint64_t>>(uint64_t address, uint64_t size)> words_in;
};

class Model {
 public:
  virtual ~Model() = default;

  // Whether the run had begun when the trace had that size. Until then, the run before it is the judge.
  virtual bool has_begun(uint64_t trace_size) const = 0;

  // Returns what is wrong with these contents, if the power failed when the trace had that size. After a
  // clean exit, nothing at all may be lost.
  virtual std::string judge(const Contents& contents, uint64_t trace_size, bool exited) const = 0;
};

}  // namespace nvtest
