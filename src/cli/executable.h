// Finding a program, and telling whether the library can be loaded into it.
#pragma once

#include <optional>
#include <string>

namespace nv::cli {

// Searches PATH as execvp does.
std::optional<std::string> find_executable(const std::string& name);

// The loader that an x86-64 program asks for. Nothing for a script, or a static program.
std::optional<std::string> loader_of(const std::string& path);

// Why preloading would silently do nothing, or could not work. Nothing if there is no such reason.
std::optional<std::string> obstacle_in(const std::string& path);

// preloading.cpp: having the loader put the library into a program.

// Sets LD_PRELOAD for the program at this path. Returns why the loader would not load the library, if so.
std::optional<std::string> preload_library(const std::string& program);

}  // namespace nv::cli
