// Writers and readers that a test gives orders to; see obey.h.
#pragma once

#include "support/store_fixture.h"

namespace nvtest {

class Puppet {
 public:
  explicit Puppet(Command command) : process(command.piped_stdin().start()) {}

  // Returns its answer, or "ended".
  std::string ask(const std::string& order) {
    process.write_input(order + "\n");
    const auto has_answered = [&] { return process.out().find('\n', read_) != std::string::npos; };
    EXPECT_TRUE(eventually([&] { return has_answered() || !process.running(); })) << order << " hangs";
    if (!has_answered()) return "ended";
    const std::string rest = process.out().substr(read_);
    read_ += rest.find('\n') + 1;
    return rest.substr(0, rest.find('\n'));
  }

  // Each order must be answered with "ok", or with what follows " -> " in it.
  testing::AssertionResult does(const Arguments& orders) {
    for (const std::string& order : orders) {
      const size_t arrow = order.find(" -> ");
      const std::string answer = ask(order.substr(0, arrow));
      if (answer != (arrow == std::string::npos ? "ok" : order.substr(arrow + 4)))
        return testing::AssertionFailure() << order << ": " << answer << "\n" << process.err();
    }
    return testing::AssertionSuccess();
  }

  Result finish() {
    process.close_input();
    return process.wait();
  }

  Process process;

 private:
  size_t read_ = 0;
};

class ReaderFixture : public StoreFixture {
 protected:
  explicit ReaderFixture(std::string puppet = "readers/puppet") : puppet_(std::move(puppet)) {}

  Command writing() const { return program({puppet_}).env("NVTHREADS_LOG_SIZE", "64K"); }
  // No test but one is about its patience.
  Command reading() const {
    return program({puppet_}).env({{"NVTHREADS_READ_ONLY", "1"}, {"NVTHREADS_WAIT", "60"}});
  }

  // A run that ends cleanly, and so moves all that it wrote into the image.
  static testing::AssertionResult runs(const Command& command, const Arguments& orders) {
    Puppet puppet(command);
    const testing::AssertionResult done = puppet.does(orders);
    return done ? ran_quietly(puppet.finish()) : done;
  }

  // Of each order that a reader may not carry out, and what it answers.
  void expect_refusals(const Arguments& preparation, const Arguments& orders) const {
    for (const std::string& order : orders) {
      Puppet reader(reading());
      ASSERT_TRUE(reader.does(preparation));
      EXPECT_TRUE(reader.does({order}));
      const std::string message = reader.finish().err;
      EXPECT_TRUE(is_one_message(message.substr(0, message.find('\n') + 1),
                                 {"only reads the store", store_, "NVTHREADS_READ_ONLY"}))
          << order;
    }
  }

  const std::string puppet_;
};

}  // namespace nvtest
