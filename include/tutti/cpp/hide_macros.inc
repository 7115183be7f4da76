// Hides macros that hosts define and whose names the C++ headers may use, until restore_macros.inc.
// No system header that those include may define one of them.

// Qt
#pragma push_macro("forever")
#undef forever
#pragma push_macro("foreach")
#undef foreach
#pragma push_macro("emit")
#undef emit
#pragma push_macro("signals")
#undef signals
#pragma push_macro("slots")
#undef slots

// X11
#pragma push_macro("Status")
#undef Status
#pragma push_macro("None")
#undef None

// Headers that come from Windows
#pragma push_macro("min")
#undef min
#pragma push_macro("max")
#undef max
#pragma push_macro("in")
#undef in
#pragma push_macro("out")
#undef out
#pragma push_macro("inout")
#undef inout

// Curses, R, and assertion macros
#pragma push_macro("timeout")
#undef timeout
#pragma push_macro("error")
#undef error
#pragma push_macro("length")
#undef length
#pragma push_macro("check")
#undef check
#pragma push_macro("verify")
#undef verify
