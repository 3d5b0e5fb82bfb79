# What other builds find the library by, and installing it. Included by the Makefile.

PREFIX ?= /usr/local
TEMPLATES := $(wildcard scripts/package/*.in $(call in_features,/*.in))
PKG_CONFIG_FILES := $(patsubst %.in,$(BUILD)/lib/pkgconfig/%,$(notdir $(filter %.pc.in,$(TEMPLATES))))
CMAKE_FILES := $(patsubst %.in,$(BUILD)/package/%,$(notdir $(filter %.cmake.in,$(TEMPLATES))))

all: $(PKG_CONFIG_FILES) $(CMAKE_FILES)

# These pkg-config files lead into the build tree. Installing changes their variables. A feature's rules.mk may add to
# TEMPLATE_EDITS, to TEMPLATE_INPUTS, on which those depend, and to ARCHIVES.
$(PKG_CONFIG_FILES) $(CMAKE_FILES): $(TEMPLATES) src/cli/version.h $(TEMPLATE_INPUTS)
	@mkdir -p $(@D)
	sed -e 's|@SOURCE@|$(CURDIR)|; s|@BUILD@|$(abspath $(BUILD))|; s|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|' \
	    $(TEMPLATE_EDITS) $(filter %/$(@F).in,$(TEMPLATES)) >$@

.PHONY: installable install uninstall deb
installable: $(LIBRARY) $(COMMAND) $(ARCHIVES) $(PKG_CONFIG_FILES) $(CMAKE_FILES)

# The scripts take these from the environment, where no character needs quoting.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: installable
	@scripts/package/install $(BUILD)

uninstall:
	@scripts/package/uninstall

deb: installable
	@scripts/package/deb $(BUILD)
