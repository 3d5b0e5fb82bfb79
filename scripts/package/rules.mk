# What other builds find the library by, and installing it. Included by the Makefile.

PREFIX ?= /usr/local
PKG_CONFIG_FILES := $(BUILD)/lib/pkgconfig/nvthreads.pc $(BUILD)/lib/pkgconfig/nvthreads-checked.pc
CMAKE_FILES := $(addprefix $(BUILD)/package/nvthreads-config,.cmake -version.cmake)

all: $(PKG_CONFIG_FILES) $(CMAKE_FILES)

# These pkg-config files lead into the build tree. Installing changes their variables.
$(PKG_CONFIG_FILES): $(BUILD)/lib/pkgconfig/%: scripts/package/%.in
$(CMAKE_FILES): $(BUILD)/package/%: scripts/package/%.in
$(PKG_CONFIG_FILES) $(CMAKE_FILES): src/features/checked/rules.mk src/cli/version.h $(wildcard src/features/checked/linked/*.cpp)
	@mkdir -p $(@D)
	sed -e 's|@SOURCE@|$(CURDIR)|; s|@BUILD@|$(abspath $(BUILD))|; s|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|' \
	    -e 's|@CHECKED_OPTIONS@|$(CHECKED_OPTIONS)|; s|@CHECKED_LDFLAGS@|$(CHECKED_LDFLAGS)|' \
	    scripts/package/$(@F).in >$@

.PHONY: installable install uninstall deb
installable: $(LIBRARY) $(COMMAND) $(CHECKED_ARCHIVE) $(PKG_CONFIG_FILES) $(CMAKE_FILES)

# The scripts take these from the environment, where no character needs quoting.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: installable
	@scripts/package/install $(BUILD)

uninstall:
	@scripts/package/uninstall

deb: installable
	@scripts/package/deb $(BUILD)
