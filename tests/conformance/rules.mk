# The conformance programs know nothing of the library. Some load the plugins.

CONFORMANCE := $(BUILD)/tests/conformance
CONFORMANCE_PLUGINS := $(patsubst %.c,$(BUILD)/%.so,$(wildcard tests/conformance/plugins/*.c))
PLUGIN_USERS := $(filter $(CONFORMANCE)/library/%,$(TEST_PROGRAMS)) $(CONFORMANCE)/ring/provided_buffers

.PHONY: conformance-programs
conformance-programs: $(filter $(CONFORMANCE)/%,$(TEST_PROGRAMS))

$(CONFORMANCE)/plugins/%.so: tests/conformance/plugins/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -shared -fPIC $< -o $@ -pthread -Wl,-soname,$(@F)

$(CONFORMANCE)/%: private PROGRAM_LIBRARY :=
$(PLUGIN_USERS): $(CONFORMANCE_PLUGINS)
$(PLUGIN_USERS): private PROGRAM_FLAGS += -Wl,-rpath,'$$ORIGIN/../plugins'
$(CONFORMANCE)/library/constructor: private PROGRAM_FLAGS += $(CONFORMANCE)/plugins/early_threads.so
$(CONFORMANCE)/library/failure_before_main: private PROGRAM_FLAGS += $(CONFORMANCE)/plugins/early_failure.so
$(CONFORMANCE)/ring/provided_buffers: private PROGRAM_FLAGS += $(CONFORMANCE)/plugins/uring.so
$(CONFORMANCE)/atomics/openmp: private PROGRAM_FLAGS := -fopenmp
$(CONFORMANCE)/thread/reuse: private PROGRAM_FLAGS := -lm
