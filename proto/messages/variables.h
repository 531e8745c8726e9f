/* The variables that a sandbox sets before the task's own. Each list ends in NULL. */
#pragma once

extern char *const base_variables[];
extern char *const proxy_variables[]; /* only in network mode `proxy` */

/* Files that the sandbox is given to read, if its scope calls for them. */
#define OWN_FILES "/.sallyport/files"
#define TRUST_BUNDLE OWN_FILES "/ca.pem" /* its usual certificate authorities, and its proxy's */
#define TRUST_STORE OWN_FILES "/ca.jks"  /* the same for Java */
#define GIT_EXCLUDES OWN_FILES "/gitignore"

extern char *const trust_variables[]; /* with secrets */
extern char *const git_variables[];   /* with hidden paths */

/* Where systems keep their certificate authorities. */
extern const char *const usual_bundles[];
