! Source for libhpm includes this file. Its calls need no declarations.
