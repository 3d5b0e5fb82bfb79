// Which types nvthreads.hpp and nvpool.hpp accept, and how a root's layout is kept.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class CxxTypes : public StoreFixture {
 protected:
  struct Case {
    std::string members;
    std::string use = "nv::find_or_construct<T>(\"x\")";
  };

  // One compilation tries them all, and each error names its type.
  Result compile(const std::vector<Case>& cases, const std::string& standard) const {
    std::string source = "#include <nvpool.h>\n#include <nvthreads.hpp>\n";
    for (const char* header :
         {"any", "atomic", "bitset", "chrono", "condition_variable", "filesystem", "future",
          "memory_resource", "queue", "scoped_allocator", "shared_mutex", "span", "typeindex"})
      source += std::string("#include <") + header + ">\n";
    for (size_t i = 0; i < cases.size(); ++i) {
      std::ostringstream text;
      text << "struct Case" << i << "_ {" << cases[i].members << "};\nvoid use" << i << "() { using T = Case"
           << i << "_; " << cases[i].use << "; }\n";
      source += text.str();
    }
    write_file(dir_ / "source.cpp", source);
    return Command(dir_, {"g++", standard, "-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only",
                          "-ftemplate-backtrace-limit=0", "-Iinclude", "source.cpp"})
        .run();
  }

  void expect_refusals(const std::vector<Case>& cases, const std::string& standard) const {
    const std::string errors = compile(cases, standard).err;
    for (size_t i = 0; i < cases.size(); ++i) {
      // The first error after a type's name is the one that it has led to.
      const size_t error = errors.find("error: ", errors.find("Case" + std::to_string(i) + "_"));
      EXPECT_THAT(error != std::string::npos ? errors.substr(error, errors.find('\n', error) - error) : "",
                  HasSubstr("cannot persist"))
          << cases[i].members;
    }
  }

  void SetUp() override { copy(source_dir() / "include", dir_ / "include"); }
};

// A type is instantiated once, so no two cases share the one that is at fault.
TEST_F(CxxTypes, WhatCannotSurviveDoesNotCompile) {
  expect_refusals(
      {{"virtual void f() {}"},
       {"int n; void (*callback)(int);"},
       {"std::mutex lock; std::string text;"},
       {"struct Inner { virtual ~Inner() {} }; nv::map<int, nv::vector<Inner>> nested;"},
       {"struct Inner { std::vector<char> bytes; }; Inner inners[2];"},
       {"std::pair<int, std::shared_ptr<int>> pair;"},
       {"std::optional<std::function<void()>> later;"},
       {"std::unique_ptr<long> owner;"},
       {"struct Inner { std::vector<short> numbers; }; nv::unique_ptr<Inner> owner;"},
       {"nv::forward_list<nv::unordered_multimap<int, std::vector<float>>> lists;"},
       {"std::forward_list<int> list;"},
       {"std::any anything;"},
       {"std::pmr::string text;"},
       {"nv::list<std::pmr::vector<int>> lists;"},
       {"std::vector<int, std::scoped_allocator_adaptor<std::allocator<int>>> scoped;"},
       {"std::string_view view;"},
       {"std::span<long> view;"},
       {"std::reference_wrapper<int> reference;", "nv::find<T>(\"x\")"},
       {"std::initializer_list<int> list;"},
       {"std::vector<long>::iterator position;"},
       {"std::filesystem::path path;"},
       {"std::locale locale;"},
       {"std::error_code code;"},
       {"std::optional<std::type_index> type;"},
       {"std::exception_ptr error;"},
       {"std::future<int> result;"},
       {"std::atomic<void (*)(char)> callback;"},
       {"nv::set<int, bool (*)(int, int)> ordered;"},
       {"std::queue<int> queue;"},
       {"char name[32]; std::wstring text;"},
       {"char name[1 << 20]; long grid[9][9]; struct { char more[99]; std::wstring_view view; } inner;"},
       {"struct Key { explicit Key(int); }; char name[64]; Key key; std::u16string text;",
        "nv::find<T>(\"x\")"},
       {"std::u32string text;", "nv::make_pooled<T>(nullptr)"},
       {"std::u16string_view view;", "nv::pool_root<T>(nullptr)"},
       {"std::u32string_view view;", "nv::construct<T>()"},
       {"std::span<char> view;", "nv::allocator<T>().allocate(1)"},
       {"std::span<short> view;", "nv::array<T>(1)"},
       {"private: nv::vector<std::span<int>> hidden_;"}},
      "-std=c++20");
}

TEST_F(CxxTypes, WhatSurvivesCompilesWithoutAWarning) {
  std::string wide;
  for (int i = 0; i < 100; ++i) wide += "int member" + std::to_string(i) + ";";
  EXPECT_TRUE(ran_quietly(compile(
      {{"struct A {" + wide + "}; struct B {" + wide + "nv::vector<A> last; };" + wide + "B last;"},
       {"std::mutex lock; char bytes[1000]; nv::set<nv::string> words; nv::list<int*> pointers;"},
       {"std::variant<int, nv::string> either; std::tuple<> none; pthread_mutex_t lock; unsigned bits : 3; "
        "std::atomic<int> n;"},
       {"std::condition_variable changed; std::shared_mutex lock; std::recursive_mutex again; std::once_flag "
        "once; "
        "std::bitset<70> bits; std::chrono::system_clock::time_point when; std::queue<int, nv::deque<int>> "
        "queue;"},
       {"union { int i; float f; }; const long fixed = 1; nv::vector<bool> flags; std::array<nv::string, 3> "
        "texts;"},
       {"struct Greedy { Greedy() = default; template <class X> Greedy(X&&) {} long n; }; int a; Greedy g; "
        "int b;"},
       {"struct Node { nv::unique_ptr<Node> next[2]; }; nv::unique_ptr<Node> first = nv::make_unique<Node>();"
        "nv::multimap<int, nv::forward_list<int>> lists; nv::unordered_multiset<nv::string> words;"},
       {"long& reference;", "nv::find<T>(\"x\")"},
       {"long value; nv::pool_ptr<long> next;", "nv::make_pooled<T>(nullptr, 1, nullptr)"}},
      "-std=c++17")));
}

class CxxLayouts : public StoreFixture {
 protected:
  Command run_case(const char* name) const { return program({"cxx/layouts", name}); }
};

TEST_F(CxxLayouts, AChangeIsRefusedAtAnyDepthAndANewNameIsNot) {
  EXPECT_TRUE(ran_quietly(run_case("changes_are_refused_at_any_depth").run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 0);
}

TEST_F(CxxLayouts, FollowTheirObjectsThroughRenamingAbortingAndFreeing) {
  EXPECT_TRUE(ran_quietly(run_case("a_layout_follows_its_object").run()));
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
}

TEST_F(CxxLayouts, AreDescribedInAFixedWay) {
  EXPECT_TRUE(ran_quietly(run_case("descriptions_are_fixed").run()));
}

TEST_F(CxxLayouts, AChangeBehindPrivateMembersIsRefusedOnlyForRootsThatMayHoldIt) {
  EXPECT_TRUE(ran_quietly(run_case("write_roots").run()));
  EXPECT_TRUE(ran_quietly(tool({"gc", "--free", store_}).run()));
  EXPECT_EQ(output_of(program({"cxx/changed_shop"})), "refused found found\n");
  EXPECT_TRUE(ran_quietly(run_case("read_roots").run()));
}

TEST_F(CxxLayouts, AStoreWithoutThemOpensAndIsProtectedFromThenOn) {
  unpack_store("format-2-roots");
  EXPECT_TRUE(ran_quietly(run_case("read_roots").run()));
  EXPECT_TRUE(ran_quietly(run_case("read_changed_roots").run()));
  EXPECT_EQ(output_of(program({"cxx/changed_shop"})), "refused found found\n");
}

TEST_F(CxxLayouts, HashTablesOfTheFirstReleaseFindTheirKeysAndGrow) {
  unpack_store("format-2-tables");
  EXPECT_EQ(output_of(program({"cxx/tables"})), "100\n");
  EXPECT_EQ(output_of(program({"cxx/tables"})), "200\n");
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
}

}  // namespace
}  // namespace nvtest
