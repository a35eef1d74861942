// C++ calls Python, which calls C++.
#include <Python.h>

#include <ctime>

__attribute__((noipa)) void kernel() {
    while (std::clock() < 0.6 * CLOCKS_PER_SEC)
        for (volatile int i = 0; i < 100000;) i = i + 1;
}

extern "C" PyObject *call_kernel(PyObject *, PyObject *) {
    kernel();
    Py_RETURN_NONE;
}

__attribute__((noipa)) int drive() {
    static PyMethodDef method = {"kernel", call_kernel, METH_NOARGS, nullptr};
    PyModule_AddObject(PyImport_AddModule("__main__"), "kernel", PyCFunction_New(&method, nullptr));
    return PyRun_SimpleString("def script():\n    kernel()\nscript()") + 1;
}

int main() {
    Py_Initialize();
    return drive() - 1 + Py_FinalizeEx();
}
