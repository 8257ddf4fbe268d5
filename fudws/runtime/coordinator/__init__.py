"""What the operator of a deployed federation runs: certificates, enrolment and the SuperLink."""
