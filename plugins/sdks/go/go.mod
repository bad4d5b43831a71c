module epilogue.dev/epilogue

go 1.24
