"""What every benchmark suite shares: building, running drivers and printing tables."""
