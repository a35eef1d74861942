#include <rankscope.h>

int main() {
    rankscope::Region outer("outer");
    for (int call = 0; call < 3; call++) {
        try {
            rankscope::Region inner("inner part");
            rankscope_work(2.5, "cells");
            throw call;
        } catch (int) {
        }
    }
}
