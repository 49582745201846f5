INCLUDE layout.ld
INCLUDE runner/sections.ld
