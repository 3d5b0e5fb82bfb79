# Programs with a sanitizer, as build/tests/ordinary/SANITIZER/PROGRAM. They are not position-independent, since old
# sanitizers can collide with such programs.
SANITIZED := $(foreach sanitizer,address thread,$(addprefix $(BUILD)/tests/ordinary/$(sanitizer)/,empty bugs bank tree words))
test-programs: $(SANITIZED)
$(filter %/empty,$(SANITIZED)): tests/ordinary/empty.c
$(filter %/empty,$(SANITIZED)): private PROGRAM_LIBRARY =
$(filter %/bugs,$(SANITIZED)): tests/ordinary/bugs.c
$(filter %/bank,$(SANITIZED)): examples/bank.c
$(filter %/tree,$(SANITIZED)): examples/tree.c
$(filter %/words,$(SANITIZED)): examples/words.cpp
$(BUILD)/tests/ordinary/bugs: private PROGRAM_FLAGS = -O0 -g
$(SANITIZED): | $(LIBRARY)
	@mkdir -p $(@D)
	$(if $(filter %.c,$^),$(CC) $(PROJECT_CFLAGS),$(CXX) $(PROJECT_CXXFLAGS)) -O0 -g -no-pie -fsanitize=$(notdir $(@D)) \
	    $(firstword $(filter %.c %.cpp,$^)) -o $@ $(PROGRAM_LIBRARY)
