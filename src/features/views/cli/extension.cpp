// How the heap's persistent domains join a census.
#include "cli/extension.h"

#include "cli/audit/segments.h"
#include "cli/report.h"
#include "features/views/persistent.h"
#include "heap/nested_arena.h"

namespace nv::views {
namespace {

class Extension final : public cli::Extension {
  void audit(cli::Reader& reader, cli::Census& census) override {
    for (const cli::NamedObject& object : census.objects) {
      if (!object.name.starts_with(kDomainPrefix) || object.version != 1 ||
          object.size != heap::kNestedBlockSize)
        continue;
      cli::audit_arena(reader, census, census, heap::nested_arena(object.address),
                       "the domain " + cli::quoted(object.name.substr(kDomainPrefix.size())));
    }
  }
} extension;
NV_EXTENSION(extension);

}  // namespace
}  // namespace nv::views
