// Package windows tests the Windows build of chunkline under Wine. Its tests are themselves a Windows program, so that
// they can hold files open and manage services as a user's programs do. They have the build tag "wine", and need the
// prefix that test.sh makes: run them with make test-windows.
package windows
