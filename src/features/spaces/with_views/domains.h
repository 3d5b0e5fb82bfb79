// The containers and domains of petamem.h: views and persistent domains, bound to a space.
#pragma once

#include <cstddef>

namespace nv::spaces {

// common_names.cpp exports these.
int container_create();
int container_kill(int container);
int domain_create();
int domain_kill(int domain);
int domain_privs_mod(int domain, int container, int privs);
void* domain_malloc(const char* name, int domain, size_t size);
int domain_free(const char* name, void* object);

}  // namespace nv::spaces
