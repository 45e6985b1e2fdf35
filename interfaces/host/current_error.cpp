#include "interfaces/host/current_error.hpp"

#include <kj/exception.h>

#include <new>

namespace plait {

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorKind::system, "out of memory"};
  } catch (const kj::Exception& error) {
    return {ErrorKind::internal,
            std::string("a malformed message: ") + error.getDescription().cStr()};
  } catch (const std::exception& error) {
    return {ErrorKind::internal, error.what()};
  } catch (...) {
    return {ErrorKind::internal, "an exception of an unknown type"};
  }
}

}  // namespace plait
