# These programs have parts in assembly. Two are also built at a fixed address, as NAME_no_pie.

TRACKED := $(BUILD)/tests/tracked
TRACKED_PLUGINS := $(TRACKED)/plugin0.so $(TRACKED)/plugin8.so
FORM_USERS := $(addprefix $(TRACKED)/,forms forms_no_pie)
FORM_OBJECTS := $(patsubst %,$(BUILD)/obj/tests/tracked/%.S.o,form_table machine)
SITE_USERS := $(addprefix $(TRACKED)/,code contexts debugger exceptions signals signals_no_pie)
SITE_OBJECT := $(BUILD)/obj/tests/tracked/sites.S.o

test-programs: $(TRACKED)/forms_no_pie $(TRACKED)/signals_no_pie

$(TRACKED)/%_no_pie: tests/tracked/%.c | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -fno-pie -no-pie $< -o $@ $(PROGRAM_LIBRARY) $(PROGRAM_FLAGS)

$(TRACKED_PLUGINS): $(TRACKED)/plugin%.so: tests/tracked/plugin.S
	@mkdir -p $(@D)
	$(CC) -shared -DOFFSET=$* $< -o $@

$(FORM_USERS): $(FORM_OBJECTS)
$(FORM_USERS): private PROGRAM_FLAGS += $(FORM_OBJECTS) -fno-builtin -fno-strict-aliasing
$(SITE_USERS): $(SITE_OBJECT)
$(SITE_USERS): private PROGRAM_FLAGS += $(SITE_OBJECT) -fexceptions -fno-strict-aliasing
$(TRACKED)/code: $(TRACKED_PLUGINS)
$(TRACKED)/code: private PROGRAM_FLAGS += -Wl,-rpath,'$$ORIGIN'
$(TRACKED)/nameless: private PROGRAM_LIBRARY :=
$(TRACKED)/exceptions: private PROGRAM_FLAGS += -fnon-call-exceptions
$(TRACKED)/parallel_for: private PROGRAM_FLAGS += -ltbb
$(TRACKED)/late_library: $(TRACKED)/parallel_for.so
$(TRACKED)/late_library: private PROGRAM_FLAGS += -Wl,-rpath,'$$ORIGIN'

$(TRACKED)/parallel_for.so: tests/tracked/parallel_for.cpp | $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) $(PROJECT_CXXFLAGS) -MF $@.d -fPIC -shared $< -o $@ $(LINK_LIBRARY) -ltbb
