"""What every layer needs: errors, array types, seeding, notices, files and imports."""
