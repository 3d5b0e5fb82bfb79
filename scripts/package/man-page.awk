# Makes a man page of a public C header: its opening comment, then each function with the comment above it.
# The variables `header` and `version` name the page.

function roff(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  return "\\&" text
}

function uncomment(line) {
  sub(/ *\*\/$/, "", line)
  sub(/^ ?\/?\* ?/, "", line)
  return line
}

# Prints a paragraph of the opening comment's, where lists are filled and samples are not.
function describe(line) {
  if (line == "") {
    print ".PP"
    in_list = 0
  } else if (sub(/^  - /, "", line)) {
    print ".IP \\(bu 2\n" roff(line)
    in_list = 1
  } else if (line ~ /^  / && !in_list) {
    print ".nf\n" roff(line) "\n.fi"
  } else {
    sub(/^ +/, "", line)
    print roff(line)
  }
}

# Prints the declarations that have been gathered, and the comment that they share.
function flush(    i) {
  if (code != "") {
    for (i = 1; i <= named; i++) print ".SS " names[i]
    printf ".PP\n.nf\n.ft B\n%s.ft\n.fi\n", code
    if (comment != "") printf ".RS\n%s.RE\n", comment
  }
  code = comment = ""
  named = 0
}

NR == 1 {
  print ".TH " toupper(header) " 3nv \"\" \"" version "\" \"Library Functions Manual\"\n.nh\n.ad l"
  print ".SH NAME\n" header " \\- an interface of NVthreads"
  print ".SH SYNOPSIS\n.B #include <" header ">\n.PP\nBuild with the flags from"
  print ".BR \"pkg\\-config \\-\\-cflags \\-\\-libs nvthreads\" .\n.SH DESCRIPTION"
  opening = 1
}
opening {
  describe(uncomment($0))
  if (/\*\/$/) {
    print ".SH DECLARATIONS"
    opening = 0
  }
  next
}

# What only C++ sees is not described.
/^#ifdef __cplusplus/ { skipping = 1 }
skipping { skipping = !/^#endif/; next }
/^#(if|else|endif|include)/ || /^#define [A-Z_]+_H$/ || /^\/\* NOLINT/ { next }

/^\/\*/ && code != "" || /^$/ { flush() }
/^$/ { next }
/^\/\*/ || in_comment {
  line = uncomment($0)
  comment = comment (line == "" ? ".sp" : roff(line)) "\n"
  in_comment = !/\*\/$/
  next
}
{
  sub(/ *\/\* NOLINT.*/, "")
  code = code roff($0) "\n"
}
/^([a-z]|NVTHREADS_).*\(/ && !/^(extern|static)/ {
  name = substr($0, 1, index($0, "(") - 1)
  sub(/.*[ *]/, "", name)
  names[++named] = name
}

END {
  flush()
  print ".SH SEE ALSO\n.BR nvthreads (1)"
}
