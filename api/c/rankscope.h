/* Marks regions of a C or C++ program for rankscope. Build with $(rankscope flags).
 * Without rankscope, the calls do nothing. */
#ifndef RANKSCOPE_H
#define RANKSCOPE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Begins a region, inside those that are open on this thread. The name is copied. */
void rankscope_begin(const char *name);
/* Ends this thread's innermost open region of that name. */
void rankscope_end(const char *name);
/* Adds to the work of this thread's innermost region, which then gets a rate. */
void rankscope_work(double amount, const char *unit);

#ifdef __cplusplus
}

#include <string>

namespace rankscope {
/* A region that ends with its scope. */
class Region {
  public:
    explicit Region(const std::string &name) : name_(name) { rankscope_begin(name_.c_str()); }
    ~Region() { rankscope_end(name_.c_str()); }

  private:
    Region(const Region &);
    Region &operator=(const Region &);
    const std::string name_;
};
}
#endif

#endif
