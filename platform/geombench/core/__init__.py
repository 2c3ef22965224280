"""What every layer needs: errors, the home, and the files that users write."""
