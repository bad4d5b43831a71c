module example.com/plugin

go 1.24

require epilogue.dev/epilogue v0.0.0

replace epilogue.dev/epilogue => ./sdk/epilogue
