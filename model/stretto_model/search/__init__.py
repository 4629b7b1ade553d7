"""What can be searched, and how a query is read. Every index is given the same terms and
conditions, and so gives the same answers."""
