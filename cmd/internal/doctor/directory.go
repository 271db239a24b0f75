package doctor

import "context"

// directory checks a destination that is a directory, and the bucket of its staging area.
func (s Store) directory(ctx context.Context) []Finding {
	c := check{"directory", s.Directory.String()}
	found := c.ok("may be written to, and keeps extended attributes")
	if err := s.Directory.Try(); err != nil {
		found = c.found(Fail, "mount or create it, on a file system that docs/destinations.md allows, and let the workers' user write to it", "%v", err)
	}
	findings, versioning := s.bucket(ctx, s.Staging)
	if skew, ok := s.S3.ClockSkew(); ok {
		findings = append(findings, clock("the store", skew))
	}
	if versioning != nil {
		if found.Status == OK {
			findings = append(findings, s.promises(ctx, nil)...)
		}
		findings = append(findings, s.tryOut(ctx, s.Staging, *versioning, Fail, trial{"staging", segments})...)
	}
	return append([]Finding{found}, findings...)
}
