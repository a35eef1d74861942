// Spends 0.1 s in a function whose type nests 40 deep, 0.1 and 0.3 s in two overloads, and 0.1 and 0.2 s in two lambdas.
#undef _GNU_SOURCE
#include "../harm/common.h"

template <class Inner> struct Box {};
template <int depth> struct Nest { using Type = Box<typename Nest<depth - 1>::Type>; };
template <> struct Nest<0> { using Type = int; };
template <class Type> KEEP void evaluate(Type) { SPIN(0.1); }

KEEP void scale(int) { SPIN(0.1); }
KEEP void scale(double) { SPIN(0.3); }

int main() {
    [] { SPIN(0.1); }();
    [] { SPIN(0.2); }();
    evaluate(Nest<40>::Type());
    scale(1);
    scale(1.0);
}
