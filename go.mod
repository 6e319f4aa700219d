module github.com/installer/installer

go 1.26.0
