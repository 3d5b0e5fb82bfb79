// What the manual links to or quotes exists, and so does each part of the manual that the code mentions.
#include <gmock/gmock.h>

#include <algorithm>
#include <regex>
#include <set>
#include <sstream>

#include "support/features.h"
#include "support/mode.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

// The manual describes these even in a tree from which one has been removed.
constexpr const char* kDocumentedFeatures[] = {"resume",  "checked", "files", "ordinary",
                                               "readers", "spaces",  "views"};

class References : public testing::Test {
 protected:
  void SetUp() override {
    if (confined()) GTEST_SKIP() << "the checkout may be closed to an ordinary user";
  }
};

std::vector<fs::path> files_under(std::initializer_list<const char*> folders) {
  std::vector<fs::path> files;
  for (const char* folder : folders) {
    for (const auto& entry : fs::recursive_directory_iterator(source_dir() / folder)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
  }
  return files;
}

// The first group of each match.
std::vector<std::string> captures(const std::string& text, const std::regex& pattern) {
  return {std::sregex_token_iterator(text.begin(), text.end(), pattern, 1), {}};
}

std::set<std::string> anchors_of(const fs::path& page) {
  std::set<std::string> anchors;
  for (std::string heading : captures(read_file(page), std::regex("(?:^|\n)#+ ([^\n]+)"))) {
    heading = std::regex_replace(heading, std::regex(R"([^\w -])"), "");
    for (char& letter : heading) letter = letter == ' ' ? '-' : static_cast<char>(std::tolower(letter));
    anchors.insert(heading);
  }
  return anchors;
}

bool is_in_absent_feature(const fs::path& target) {
  const std::string path = target.lexically_normal().lexically_relative(source_dir());
  return std::ranges::any_of(kDocumentedFeatures, [&](const std::string& feature) {
    return !has_feature(feature) &&
           (path.starts_with("src/features/" + feature) || path.starts_with("tests/" + feature));
  });
}

// `link` is PATH, PATH#ANCHOR or #ANCHOR, as it would stand in `page`.
bool leads_somewhere(const fs::path& page, const std::string& link) {
  const size_t hash = link.find('#');
  const fs::path target = hash == 0 ? page : page.parent_path() / link.substr(0, hash);
  if (!exists(target)) return is_in_absent_feature(target);
  return hash == std::string::npos || anchors_of(target).contains(link.substr(hash + 1));
}

// With each string literal that continues on the next line made whole.
std::string source_text(const fs::path& file) {
  std::string joined;
  std::istringstream lines(read_file(file));
  for (std::string line; std::getline(lines >> std::ws, line);) {
    if (line.starts_with("//")) continue;
    if (joined.ends_with('"') && line.starts_with('"')) {
      joined.pop_back();
      line.erase(0, 1);
    }
    joined += line;
  }
  return joined;
}

// An ellipsis in the message stands for any text.
bool has_message(const std::string& source, const std::string& message) {
  const std::regex ellipsis("…");
  size_t position = 0;
  for (std::sregex_token_iterator part(message.begin(), message.end(), ellipsis, -1), end; part != end;
       ++part)
    position = source.find(part->str(), position);
  return position != std::string::npos;
}

TEST_F(References, LinksLeadToFilesAndHeadings) {
  std::vector<fs::path> pages = files_under({"docs", "tests"});
  pages.insert(pages.end(), fs::directory_iterator(source_dir()), {});
  for (const fs::path& page : pages) {
    if (page.extension() != ".md") continue;
    for (const std::string& link : captures(read_file(page), std::regex(R"(\]\(([^): ]+)\))")))
      EXPECT_TRUE(leads_somewhere(page, link)) << page << " links to " << link;
  }
}

TEST_F(References, ABrokenLinkIsNoticed) {
  const fs::path page = source_dir() / "README.md";
  EXPECT_TRUE(leads_somewhere(page, "#limits"));
  EXPECT_FALSE(leads_somewhere(page, "#no-such-heading"));
  EXPECT_FALSE(leads_somewhere(page, "docs/store.md#no-such-heading"));
  EXPECT_FALSE(leads_somewhere(page, "no-such-page.md"));
}

TEST_F(References, FromTheCodeLeadToTheManual) {
  const std::regex reference(R"((docs/[\w-]+\.md(#[\w-]+)?))");
  std::vector<fs::path> files = files_under({"bench", "examples", "include", "preload", "scripts", "src"});
  files.push_back(source_dir() / "Makefile");
  for (const fs::path& file : files) {
    const std::string text = read_file(file);
    if (text.find("docs/") == std::string::npos) continue;
    for (const std::string& link : captures(text, reference))
      EXPECT_TRUE(leads_somewhere(source_dir() / "README.md", link)) << file << " mentions " << link;
  }
}

TEST_F(References, TroubleshootingQuotesRealMessages) {
  for (const char* feature : kDocumentedFeatures) {
    SKIP_WITHOUT_FEATURE(feature);
  }
  std::vector<std::string> sources;
  for (const fs::path& file : files_under({"preload", "src"})) sources.push_back(source_text(file));
  const auto is_real = [&](const std::string& message) {
    return std::ranges::any_of(sources, [&](const auto& source) { return has_message(source, message); });
  };
  EXPECT_FALSE(is_real("the store … has no such message"));

  // Each item starts with its messages, and a colon.
  const std::string page = read_file(source_dir() / "docs/troubleshooting.md");
  const auto items = captures(page, std::regex("\n- (`[^`]+`(, `[^`]+`)*):"));
  EXPECT_THAT(items, testing::Not(testing::IsEmpty()));
  EXPECT_EQ(items.size(), captures(page, std::regex("\n(-) ")).size());
  for (const std::string& item : items) {
    for (const std::string& message : captures(item, std::regex("`([^`]+)`")))
      EXPECT_TRUE(is_real(message)) << message;
  }
}

}  // namespace
}  // namespace nvtest
